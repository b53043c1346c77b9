"""Turn what came after a reply into a verdict on it: the judges, and the stage that runs them."""
