"""Linear models, whose gradient is a private mean or a robust one."""
