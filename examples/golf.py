"""The golf lesson: fit accuracy to distance by plain descent. Usage: python examples/golf.py [FILE.csv]"""

import sys

import gradfit
from gradfit.data.lessons import simulated_golf

table = sys.argv[1] if len(sys.argv) > 1 else simulated_golf()
print("Table:", table if isinstance(table, str) else "197 simulated golfers")

for rate in (0.1, 0.01):
    lesson = gradfit.fit(table, learning_rate=rate, stop="cost", tol=1e-6)
    print(f"Rate {rate}: {lesson.n_iter} steps, standardised slope {lesson.history.scaled_theta[-1, 1]:.10f}")
    print(lesson.diagnosis)

print("\nWith no options it goes all the way:\n")
print(gradfit.fit(table))
