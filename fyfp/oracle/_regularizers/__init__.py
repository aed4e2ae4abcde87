"""One file for each Ω. `get_loss` knows every one that `fyfp.oracle` exports."""
