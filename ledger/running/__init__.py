"""What runs unattended: the loop of a service, its alerts, users' commands, and the services built on them."""
