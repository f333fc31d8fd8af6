"""What each arm costs, and what it tells about the best arm."""
