"""From summaries of the columns to each feature's basis and the target's scale."""
