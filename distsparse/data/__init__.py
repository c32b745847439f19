"""Where data come from, and how they become one block for each rank."""
