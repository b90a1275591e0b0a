"""`make bench-power`: measures the queries and tokens that each test requires to detect a member."""
