"""The page that shows live scans and saved images, and the player that reports share with it."""
