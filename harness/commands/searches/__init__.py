"""What the commands that search share: options, results, the wording of notes, and `--why`."""
