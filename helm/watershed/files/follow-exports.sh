# Runs its arguments with the settings in $WANTED_FILE, and again whenever those change.
# TGI loads a model and its adapters only as it starts.
stop() { [ -z "$server" ] || { kill "$server"; wait "$server"; server=; }; }
trap 'stop; exit' TERM
while true; do
  wanted=$(cat "$WANTED_FILE" 2>/dev/null)
  if [ -n "$wanted" ] && { [ "$wanted" != "$running" ] || ! kill -0 "$server" 2>/dev/null; }; then
    stop
    mapfile -t settings <<< "$wanted"
    env "${settings[@]}" "$@" &
    server=$! running=$wanted
  fi
  sleep 1
done
