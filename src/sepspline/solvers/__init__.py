"""From shards, a loss and a penalty to coefficients. No solver sees a row."""
