"""MRD files and sockets, and the one loop that runs a scan from any of them."""
