"""What a build says about itself, computed from the schedule that the hardware is built from."""
