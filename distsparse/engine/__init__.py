"""One rank's program, from loading its shard to the result that all ranks share."""
