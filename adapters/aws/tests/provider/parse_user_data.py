"""Reads user data with a real parser of its format, and prints what a node would make of it as JSON."""

import email
import json
import subprocess
import sys
import tomllib

import tree_sitter
import tree_sitter_powershell
import yaml


def mime(text):
    message = email.message_from_string(text)
    assert message.is_multipart() and not message.defects, message.defects
    return [part_of(part) for part in message.get_payload()]


def part_of(part):
    assert not part.defects, part.defects
    kind, body = part.get_content_type(), part.get_payload()
    if kind == "application/node.eks.aws":
        return {"type": kind, "body": body, "config": yaml.safe_load(body)}
    subprocess.run(["bash", "-n"], input=body, text=True, check=True)
    _, found, arguments = body.partition("\n/etc/eks/bootstrap.sh ")
    if not found or "--use-max-pods" not in arguments:
        return {"type": kind, "body": body}
    words = subprocess.run(["bash", "-c", "printf '%s\\0' " + arguments], capture_output=True, text=True, check=True)
    return {"type": kind, "body": body, "arguments": words.stdout.split("\0")[:-1]}


def powershell(text):
    assert text.startswith("<powershell>") and text.endswith("</powershell>")
    script = text.removeprefix("<powershell>").removesuffix("</powershell>")
    # PowerShell takes digits in the name of a parameter, and this grammar does not.
    source = script.replace(" -Base64ClusterCA ", " -ClusterCA ").encode()
    tree = tree_sitter.Parser(tree_sitter.Language(tree_sitter_powershell.language())).parse(source)
    assert not tree.root_node.has_error, str(tree.root_node)
    return {"script": script, "strings": list(strings(tree.root_node))}


def strings(node):
    if node.type == "verbatim_string_characters":
        yield node.text.decode()[1:-1].replace("''", "'")
    for child in node.children:
        yield from strings(child)


PARSERS = {"mime": mime, "powershell": powershell, "toml": tomllib.loads, "yaml": lambda text: list(yaml.safe_load_all(text))}
json.dump([PARSERS[kind](text) for kind, text in json.load(sys.stdin)], sys.stdout)
