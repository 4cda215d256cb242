from tests.dashboard import dashboard


async def test_a_first_evaluation_from_the_form(store):
    async with dashboard(store, (80, 24)) as user:
        await user.press("n")
        await user.sees("New evaluation")
        await user.type("random-l", "enter")
        await user.sees("reconstruction")
        await user.press("up", *"random:50")
        while user.app.focused.parent.key != "models":
            await user.press("down")
        await user.type("12")
        await user.sees("mostly noise")
        await user.press("enter")
        await user.until(lambda: user.app.jobs)
        await user.press("4")
        await user.sees("random-labels", "Log of job 1")
        await user.sees("done", "Done", seconds=90)
        await user.press("enter")
        await user.sees("digits random:50", "1  random-labels", "forget margins", "oracles")


async def test_a_method_is_typed_as_a_file_and_a_function(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "Mine.py").write_text("def push(data_loaders, model, args, strength=0.25):\n    print(args.warmup)")
    async with dashboard(store, (80, 24)) as user:
        await user.press("n")
        await user.sees("or type FILE.py:FUNCTION")
        await user.press(*"Mine.py:pus")
        await user.sees("Unknown function in Mine.py")
        await user.press("h", "enter")
        await user.sees("strength", "0.25", "warmup", "Launch")
