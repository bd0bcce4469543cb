"""The defaults of attacks and corruptions. Commands import this at start-up, so it imports nothing."""

#: TOG's budget and step size in 8-bit levels, and its number of steps.
EPSILON, STEP_SIZE, STEPS = 8, 2.0, 10
#: The class that mislabeling aims for.
TARGET = "least-likely"
SEED = 0
