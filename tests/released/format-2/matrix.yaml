axes: {pillow: pillow==13.0.0, env: {a: {}, twin: {}, b: {CHANGED: 1}}}
suites: [transforms]
scripts: [changed.py, opaque.py]
