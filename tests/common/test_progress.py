from edge_diag.common.progress import scale_progress, start_stage


def test_start_stage_maps_fractions_through_nested_ranges():
    reports = []
    second_half = scale_progress(lambda *report: reports.append(report), 0.5, 1.0)
    start_stage(second_half, 0.5, 1.0, "Fitting")(0.5)
    assert reports == [(0.75, "Fitting"), (0.875, "Fitting")]
