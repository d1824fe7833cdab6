import re
import subprocess
import sys


def test_the_river_evaluation_script_scores_three_models(pytestconfig):
    script = pytestconfig.rootpath / "consumers" / "river_evaluation.py"

    output = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True).stdout

    accuracies = [float(figure) for figure in re.findall(r"([\d.]+)%", output)]
    assert len(accuracies) == 6
    assert min(accuracies) > 70
