def test_prints_the_methods_of_a_fit(run, table):
    table.to_csv("rows.csv", index=False)
    run("fit", "rows.csv", "-o", "model.tk", "--metric", "none", "--kernel", "linear", "-C", "1")
    out = run("explain", "model.tk", "--methods").out
    assert out.startswith("The model was fitted on 60 rows in 3 classes.")
    assert "no learned metric and a linear kernel" in out
    assert "neither rows" in run("explain", "model.tk", "rows.csv", "--methods", status=1).err
