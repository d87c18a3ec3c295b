"""Goal generators and the planner."""
