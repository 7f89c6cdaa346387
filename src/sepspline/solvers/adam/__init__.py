"""Minibatch AdamW with dropout, input noise, learned gains and weight averaging."""
