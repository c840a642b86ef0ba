"""Records the files beside it. It is meant for release 0.1.0 alone."""

import json
import pickle

import numpy as np
from test_corpus import CASES, FIRST, FOLDER, LATER, PROBE, learn, table

from ksgd import KSGDRegressor

for name, (_, _, parameters) in CASES.items():
    model, X = KSGDRegressor(**parameters), table(name, PROBE)[0]
    if name != "unfitted":
        learn(name, model, FIRST)
    (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=4))
    record = {"attributes": {}}
    if name != "unfitted":
        for attribute in (x for x in dir(model) if x.endswith("_") and x[0] != "_"):
            value = np.asarray(getattr(model, attribute, None))
            if value.dtype.kind in "fi" and np.isfinite(value).all() and "cond" not in attribute:
                record["attributes"][attribute] = value.tolist()
        record["predictions"] = model.predict(X).tolist()
        record["names"] = list(getattr(model, "feature_names_in_", []))
    record["later_predictions"] = learn(name, model, LATER).predict(X).tolist()
    (FOLDER / f"{name}.json").write_text(json.dumps(record) + "\n")
    print(name, list(record["attributes"]))
