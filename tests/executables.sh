# shellcheck shell=bash
# Builds the end-to-end tests, for the scripts that run them somewhere cargo cannot.

artifacts=$(cargo test --locked --test e2e --no-run --message-format json-render-diagnostics)

# Prints the path of the built program whose name matches.
executable() {
  sed -n "s|.*\"executable\":\"\\([^\"]*/$1\\)\".*|\\1|p" <<<"$artifacts"
}
