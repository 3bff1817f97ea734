"""From a snapshot and a workload to verdicts, findings and fixes. Only `request` reads files."""
