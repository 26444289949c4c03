"""Lays out FX graphs as AutoDeploy's dumps are. Python's own str() spells each part."""

import torch

RULE = "=" * 80


def shape_of(value):
    if not isinstance(value, torch.Tensor):
        return "?"
    return "x".join(map(str, value.shape)) or "scalar"


def dtype_of(value):
    return str(value.dtype) if isinstance(value, torch.Tensor) else type(value).__name__


def annotation(thing, missing="unknown"):
    meta = getattr(thing, "meta", {})
    return (
        f"{shape_of(meta['val'])} : {dtype_of(meta['val'])}" if "val" in meta else f"? : {missing}"
    )


def call_line(node):
    operands = (f"%{a.name} : {annotation(a)}" if hasattr(a, "name") else str(a) for a in node.args)
    result = annotation(node, "N/A")
    if isinstance(several := node.meta.get("val"), (tuple, list)):
        result = " : ".join(f"({', '.join(map(part, several))})" for part in (shape_of, dtype_of))
    return f"%{node.name} = {node.target}({', '.join(operands)}) : {result}"


def graph_lines(graph):
    for node in graph.nodes:
        if node.op == "placeholder":
            yield f"%{node.name} : {annotation(node)}"
        elif node.op == "output":
            results = (f"%{r}" if isinstance(r, torch.fx.Node) else str(r) for r in node.args[0])
            yield "output " + ", ".join(results)
        elif node.op != "get_attr":
            yield call_line(node)


def dump_text(modules):
    """`modules` has the lines of each GraphModule, by its name."""
    text = f"# Transform: test\n# Stage: export\n# GraphModules found: {len(modules)}\n\n"
    for name, lines in modules.items():
        text += f"\n{RULE}\n# GraphModule: {name}\n{RULE}\n\n" + "".join(f"{x}\n" for x in lines)
    return text


def dump_of(module):
    found = ((n, m) for n, m in module.named_modules() if isinstance(m, torch.fx.GraphModule))
    return dump_text({name or "(root)": list(graph_lines(m.graph)) for name, m in found})
