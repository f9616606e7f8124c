import sqlite3

DEPTH = """
WITH RECURSIVE up(id) AS (SELECT ? UNION ALL SELECT parent FROM labels JOIN up USING (id) WHERE parent > 0)
SELECT count(*) FROM up
"""


def connect():
    db = sqlite3.connect(":memory:")
    db.execute("CREATE TABLE labels (id INTEGER PRIMARY KEY, parent INTEGER)")
    db.executemany("INSERT INTO labels VALUES (?, ?)", [(i, i // 2) for i in range(1, 600)])
    db.execute("UPDATE labels SET parent = 104 WHERE id = 52")
    return db


def depth(db, label):
    return db.execute(DEPTH, (label,)).fetchone()[0]
