"""Studies of simulated people, and their jobs."""

import json
import shutil

from gaitway_models.bundle import DEFAULT_BUNDLE, Bundle
from tests.service.support import walk


def filled(server, name, people, visits=("may", "june"), train=lambda person: True):
    """Pseudonyms are 001, 002 and so on. Each visit has one walk."""
    study = server.study(name)
    for person in range(1, people + 1):
        study.add(f"{person:03}", scopes=["train"] * train(person))
        for number, visit in enumerate(visits):
            job = study.enroll(f"{person:03}", walk(person, number), visit=visit, tags=f"view:{number}")
            assert job["status"] == "succeeded", job
    return study


def result_of(study, route, **request):
    job = study.run(route, **request)
    assert job["status"] == "succeeded", job["error"]
    return job["result"]


def move_to_a_model_trained_on(server, study, subjects, folder):
    """The default network under other part weights, and so another bundle."""
    shutil.copytree(DEFAULT_BUNDLE, folder)
    manifest = json.loads((folder / "manifest.json").read_text())
    weights = manifest["distance"]["part_weights"]
    weights[0], weights[-1] = 0.99 * weights[0], weights[-1] + 0.01 * weights[0]
    (folder / "manifest.json").write_text(json.dumps(manifest | {"training_subjects": list(subjects)}))
    bundle = server.service.bundles.add(Bundle.open(folder)).id
    job = server.http.patch(study.path, json={"model": bundle}).raise_for_status().json()["job"]
    assert study.wait(job)["status"] == "succeeded"
    return bundle
