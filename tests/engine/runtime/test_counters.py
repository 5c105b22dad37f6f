from tests.support.runs import CONTINUE_ON_ERROR, combine, node, sink, source, transform

FIRST_SOURCE = source("first", "k:string v:int", "a,1 b,x " + "c,3 " * 30 + "d,4")
SECOND_SOURCE = source("second", "k:string v:int", "a,5 e,6")
MERGE_NODE = node("merge", "merged", ["first", "second"], mode="concat")


def test_each_row_has_the_final_count_of_its_source_and_the_rows_read_so_far(run):
    counting_transform = transform(
        "counted", "merged", "filter k != 'c' emit all = $source.count emit read = $pipeline.total_count"
    )
    result = run(
        FIRST_SOURCE, SECOND_SOURCE, MERGE_NODE, counting_transform, sink("counted"), error_handling=CONTINUE_ON_ERROR
    )
    assert result.get_rows_text() == "a,1,33,1 d,4,33,33 a,5,2,34 e,6,2,35"


def test_an_aggregate_has_the_total_of_its_sources(run):
    aggregate_node = node("aggregate", "totals", "merged", group_by=["k"], cxl="emit total = sum(v)")
    counting_transform = transform("counted", "totals", "emit total = $source.count")
    result = run(
        FIRST_SOURCE,
        SECOND_SOURCE,
        MERGE_NODE,
        aggregate_node,
        counting_transform,
        sink("counted"),
        error_handling=CONTINUE_ON_ERROR,
    )
    assert result.get_rows_text() == "a,35 c,35 d,35 e,35"


def test_a_combine_has_the_count_of_its_driver(run):
    combine_node = combine("second first", "second.k == first.k", "emit all = $source.count", on_miss="skip")
    assert (
        run(FIRST_SOURCE, SECOND_SOURCE, combine_node, sink("joined"), error_handling=CONTINUE_ON_ERROR).get_rows_text()
        == "2"
    )
