"""What every other folder may use. It imports none of them."""
