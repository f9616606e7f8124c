import csv


class CSVLogger:
    def __init__(self, path):
        self.path = path
        self.rows = []
        self.columns = {}

    def log_metrics(self, metrics, step):
        row = {"step": step, **metrics}
        self.columns.update(dict.fromkeys(row))
        self.rows.append(row)
        self.save()

    def save(self):
        with open(self.path, "w", newline="") as file:
            writer = csv.DictWriter(file, fieldnames=list(self.columns))
            writer.writeheader()
            writer.writerows(self.rows)
