"""Adult with a logistic pipeline: our cost in fits of that pipeline.

python -m benchmarks.adult
"""

import statistics

from sklearn.linear_model import LogisticRegression

import datablame
from benchmarks.timing import once, seconds
from tests import examples

train, test = examples.adult()
model = examples.pipeline(train, "income", LogisticRegression())
fit = seconds(lambda: examples.pipeline(train, "income", LogisticRegression()))
own = seconds(lambda: datablame.Study(model, train, test, label="income").self_influence())

study = datablame.Study(model, train, test, label="income")
study.influence(targets=[0])
target = statistics.median(once(lambda row=row: study.influence(targets=[row]).harmful()) for row in range(1, 12))

print(f"one fit of the pipeline           {fit:6.3f} s")
print(f"Study and self-influence          {own:6.3f} s  {own / fit:5.2f} fits (target: 3)")
print(f"another target                    {target:6.3f} s  {target / fit:5.2f} fits")
