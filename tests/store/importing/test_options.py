"""Every remedy works, no option is ignored, and answers are remembered."""

import re
import shlex

import pytest

from store.errors import StoreError
from store.importing.options import Question

UA = "method,UA,RA\nGA,97.5,90\n"


@pytest.mark.parametrize(
    ("content", "topic"),
    [
        ("method,UA (%) ↑\nGA,97.5\n", ("column", "UA")),
        ("method,metrics.ua_mean,metrics.ua_std\nGA,97.5,1\n", ("column", "ua_mean")),
        ("method,FA\nGA,0.5\n", ("scale", "")),
        ("method,RA\nFinetune Model,9\nRetrain Model,8\n", ("role", "Finetune Model")),
        ("method,RA\nBaseline,9\nGA,8\n", ("role", "Baseline")),
        ("method,RA\nresnet_retrain_0,9\nresnet_retrain_1,9\nGA,8\n", ("role", "resnet_retrain_0")),
        ("method,RA\nOriginal,9\nOriginal_ResNet50,8\n", ("role", "Original_ResNet50")),
        ("method,RA\n-,9\nGA,8\n", ("role", "-")),
        ("method,Forget set,RA\nGA,3.17,90\nFT,45.21,91\n", ("column", "Forget set")),
        ("who,where,RA\na,b,90\nc,d,91\n", ("column", "who")),
    ],
)
def test_each_answer_that_a_message_offers_imports_the_file(read, content, topic):
    with pytest.raises(Question) as asked:
        read(content)
    assert asked.value.topic == topic
    for flag in re.split(" or ", str(asked.value).rpartition("\nAdd ")[2].removesuffix(".")):
        option, pair = shlex.split(flag)
        subject, _, answer = pair.rpartition("=")
        results = read(content, **{option.removeprefix("--"): {subject: answer}})
        assert len(results) == content.count("\n") - 1 and all(metrics for _, _, metrics in results)


def test_a_doubtful_name_is_settled_by_the_rest_of_the_table(write, bring):
    def roles(*methods):
        return [each.role for each in bring(write("method,RA\n" + "".join(f"{m},9\n" for m in methods))).results]

    assert roles("Finetune Model", "Retrain Model", "Original") == ["method", "retrain", "original"]
    assert roles("Finetune Model", "Retain Model") == ["original", "retrain"]


@pytest.mark.parametrize("answers", [{"method": "ours"}, {"scale": "fraction"}, {"split": "forget"}])
def test_an_option_that_would_change_nothing_is_refused(read, answers):
    with pytest.raises(StoreError, match="would change nothing"):
        read("method,drift\nGA,1.5\n", **answers)


def test_the_method_option_spares_a_file_that_names_its_methods(write, bring):
    paths = write("model,RA\nalpha,90\nbeta,80\n", "a.csv"), write("lr,RA\n0.1,70\n", "b.csv")
    assert [each.method for each in bring(*paths, benchmark="b", method="ours").results] == ["alpha", "beta", "ours"]


def test_options_overrule_what_would_be_guessed(read, write, bring):
    assert read("model,drift\nhf,1.5\n", method="ours") == [("ours", {"model": "hf"}, {"drift": 1.5})]
    assert read("method,steps,RA\nGA,5,9\n", direction={"steps": "lower"})[0][2] == {"steps": 5, "acc_retain": 9}
    assert read("method,x,x_std\nGA,5,1\n", column={"x_std": "metric"})[0][2] == {"x": 5, "x_std": 1}
    assert read("method,acc_val,x\nGA,5,7\n", column={"x": "acc_val"})[0][2]["acc_val"] == 7
    assert bring(write("method,x\nGA,5\n"), scale={"x": "percent"}).metric().unit == "%"


def test_answers_outlast_an_edit_and_give_way_to_new_ones(write, bring):
    bring(write(UA), column={"UA": "100-acc_forget"})
    board = bring(write(UA + "FT,90,95\n"))
    assert board.values("acc_forget").to_list() == [2.5, 10] and "--column UA=100-acc_forget" in board.summary
    assert bring(write(UA), column={"ua": "acc_forget"}).values("acc_forget")[0] == 97.5
    assert bring(write(UA)).changes == ["unchanged"]
    for path, ask_again in ((write(UA), True), (write(UA, "other.csv"), False)):
        with pytest.raises(Question):
            bring(path, ask_again=ask_again)


def test_a_remembered_answer_gives_way_to_what_the_edited_file_shows(write, bring):
    bring(write("method;FA;x\nGA;0,500;1,234\n"), scale={"FA": "fraction"}, decimal="comma")
    assert bring(write("method;FA;x\nGA;50.5;1.5\n")).results[0].metrics == {"acc_forget": 50.5, "x": 1.5}


@pytest.mark.parametrize("damage", ["{", '{"FILE": 3}', '{"FILE": [["direction", "RA", "sideways"]]}'])
def test_damaged_answers_are_passed_over(store, write, bring, damage):
    path = write("method,RA\nGA,90\n")
    (store.home / "import_answers.json").write_text(damage.replace("FILE", str(path)))
    assert bring(path).metric().arrow == "↑"
