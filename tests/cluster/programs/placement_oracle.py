# SPDX-License-Identifier: GPL-2.0-or-later
"""Checks `smesh plan` against glpsol on seeded random cases. Usage: placement_oracle.py CASES"""
import collections
import itertools
import json
import pathlib
import random
import re
import subprocess
import sys

STRATEGIES = ["pack", "pack", "spread", "spread", "strict-pack", "strict-spread"]
WEIGHT = 100  # of a node against the peak load, for spread


def make_case(rng):
    """Amounts of gpu are in tenths."""
    strategy = rng.choice(STRATEGIES)
    nodes = [{"cpu": rng.choice([8, 12, 16]), "mem": rng.randint(10, 30),
              "gpu": rng.choice([0, 10, 20])} for _ in range(rng.randint(3, 6))]
    most = {"strict-pack": 3, "strict-spread": len(nodes)}.get(strategy, 3 * len(nodes))
    kinds = [{"cpu": rng.randint(1, 8), "mem": rng.randint(1, 12),
              "gpu": rng.choice([0, 0, 0, 0, 3, 4, 6, 10])} for _ in range(rng.randint(2, 6))]
    return nodes, [rng.choice(kinds) for _ in range(rng.randint(most // 2 + 1, most))], strategy


def model(nodes, bundles, strategy):
    """x_k_n_d counts the bundles of kind k on device d of node n; y_n says that n is used."""
    kinds = collections.Counter((b["cpu"], b["mem"], b["gpu"]) for b in bundles)
    places = [(f"x_{k}_{n}_{d}", k, kind, n, d)
              for (k, kind), (n, node) in itertools.product(enumerate(kinds), enumerate(nodes))
              for d in range(node["gpu"] // 10 if kind[2] else 1)]

    def total(terms):
        return " ".join([f"+ {factor} {name}" for factor, name in terms] + ["+ 0 zero"])

    rows = [f"{total((1, x) for x, j, *_ in places if j == k)} = {count}"
            for k, count in enumerate(kinds.values())]
    for n, node in enumerate(nodes):
        here = [(x, kind, d) for x, _, kind, m, d in places if m == n]
        load = total((1, x) for x, *_ in here)
        rows += [f"{load} - peak <= 0", f"{load} - y_{n} >= 0"]
        rows += [f"{total((kind[r], x) for x, kind, _ in here)} - {node[name]} y_{n} <= 0"
                 for r, name in enumerate(["cpu", "mem"])]
        rows += [f"{total((kind[2], x) for x, kind, e in here if e == d)} <= 10"
                 for d in range(node["gpu"] // 10)]
    used = [f"y_{n}" for n in range(len(nodes))]
    goal = " + ".join(used)
    if strategy == "strict-pack":
        rows.append(f"{goal} <= 1")
    if strategy == "strict-spread":
        rows.append("peak <= 1")
    if strategy == "spread":
        goal = "peak " + " ".join(f"- {WEIGHT} {y}" for y in used)
    return "\n".join(["Minimize", goal, "Subject To", *rows, "General", "peak",
                      *(x for x, *_ in places), "Binary", *used, "End", ""])


def exact_cost(nodes, bundles, strategy):
    pathlib.Path("case.lp").write_text(model(nodes, bundles, strategy))
    solve = ["glpsol", "--lp", "case.lp", "-o", "case.out"]
    # Cuts make it much faster, but on a few cases they abort it.
    if subprocess.run([*solve, "--cuts"], stdout=subprocess.DEVNULL).returncode != 0:
        subprocess.run(solve, check=True, stdout=subprocess.DEVNULL)
    solution = pathlib.Path("case.out").read_text()
    if "INTEGER EMPTY" in solution:
        return None
    assert "INTEGER OPTIMAL" in solution, solution
    return round(float(re.search(r"Objective: +\w+ = (\S+)", solution)[1]))


def our_cost(nodes, bundles, strategy):
    offers = [{"node": str(n), "resources": {**node, "gpu": node["gpu"] / 10}}
              for n, node in enumerate(nodes)]
    spec = "+".join(f"cpu={b['cpu']}:mem={b['mem']}:gpu={b['gpu'] / 10}" for b in bundles)
    plan = json.loads(subprocess.run(
        ["smesh", "plan", "--json", "--offers=-", f"--bundles={spec}", f"--strategy={strategy}"],
        input=json.dumps(offers), stdout=subprocess.PIPE, text=True).stdout)
    if plan["feasible"] is False:
        return None
    loads = collections.Counter()
    taken = collections.Counter()
    for bundle, spot in zip(bundles, plan["placement"]):
        n = int(spot["node"])
        loads[n] += 1
        for name in "cpu", "mem":
            taken[n, name] += bundle[name]
            assert taken[n, name] <= nodes[n][name]
        assert len(spot["gpus"]) == (bundle["gpu"] > 0)
        for device in spot["gpus"]:
            taken[n, device] += bundle["gpu"]
            assert taken[n, device] <= 10 and device < nodes[n]["gpu"] // 10
    return max(loads.values()) - WEIGHT * len(loads) if strategy == "spread" else len(loads)


def main():
    placed = 0
    cases = int(sys.argv[1])
    for seed in range(cases):
        case = make_case(random.Random(seed))
        ours, exact = our_cost(*case), exact_cost(*case)
        assert ours == exact, f"seed {seed}: ours {ours}, glpsol {exact}, for {case}"
        placed += ours is not None
    assert cases / 4 < placed < cases
    print(f"{cases} cases agree; {placed} have a placement")


main()
