"""The page as a tree of plain data, and what the browser and the server say to each other."""
