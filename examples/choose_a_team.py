"""Choose a team under a cost limit, and write the report."""

from heterobust_select import Pool, plots, select_team, write_report

pool = Pool.open("coco")

objects = pool.correctness().query("not ignored")
print("Share of objects that each model matches:")
print(objects.groupby("model").score.count().sort_values() / objects.object_id.nunique())

result = select_team(pool, max_size=3, max_cost=300)
print(result.teams[["members", "map", "cost", "focal_nonpairwise"]].head())
print(*result.details.verdict, sep="\n")

write_report(result, "reports/example")
plots.cost_front(result).savefig("reports/example/front.png", dpi=200)
