from harness.suites import Data as Data  # SHIM: import it from harness.suites.
