"""What heads and neurons do over a whole file. The file is streamed, and the results are sums."""
