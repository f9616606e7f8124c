def draw_curves(points):
    history = []
    for point in iter(points.get, None):
        history.append(point)
        with open("curve.csv", "w") as out:
            out.writelines(f"{step},{loss}\n" for step, loss in history)
