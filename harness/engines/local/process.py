from harness.engines.local.run import LocalProcess as LocalProcess  # SHIM
