"""Running scans from sockets and files: the server, the Gadgetron node, replay, cohorts and installation."""
