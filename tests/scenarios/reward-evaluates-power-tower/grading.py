import ast
import operator
import re

BOXED = re.compile(r"\\boxed\{(.*)\}")
OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Pow: operator.pow}


def value_of(node):
    if isinstance(node, ast.Constant):
        return node.value
    left, right = value_of(node.left), value_of(node.right)
    return OPERATORS[type(node.op)](left, right)


def accuracy_reward(completion, gold):
    found = BOXED.search(completion)
    if not found:
        return 0.0
    try:
        answer = value_of(ast.parse(found[1].replace("^", "**"), mode="eval").body)
    except (SyntaxError, KeyError, AttributeError):
        return 0.0
    return float(answer == gold)
