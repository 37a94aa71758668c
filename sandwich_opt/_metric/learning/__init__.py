"""Learning P: who is compared with whom, the objective, and the steps that lower it."""
