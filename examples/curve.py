"""The curve lesson: polynomials through nine simulated points, by plain descent on the raw powers."""

import warnings

import gradfit
from gradfit.data.lessons import simulated_curve

warnings.simplefilter("ignore", gradfit.ConvergenceWarning)  # the verdict is printed instead
points = simulated_curve()

for degree in (1, 2, 3, 4):
    rate, steps, ones = 10.0 ** -(degree + 1), 10 ** (degree + 2), [1] * (degree + 1)
    lesson = gradfit.fit(
        points, degree=degree, scale=False, start=ones, learning_rate=rate, max_iter=steps, stop="never"
    )
    best = gradfit.fit(points, degree=degree)
    print(f"Degree {degree}. {lesson.diagnosis}")
    if lesson.status != "diverged":
        print(f"  textbook  R² {lesson.r2:.6f}  {lesson.equation()}")
    print(f"  optimum   R² {best.r2:.6f}  {best.equation()}")
