# Sourced by scripts that download from the system's Debian or Ubuntu mirror. apt gets lists of its
# own, so it needs no root and the system's stay as they are.

# private_apt_start FOLDER TYPE [APT-OPTION...], where TYPE is deb or deb-src.
# private_apt_suites, if set, names other releases of Debian to use instead of the system's.
private_apt_start() {
  local folder=$1 type=$2 file
  shift 2
  mkdir -p "$folder"/{lists/partial,cache/archives/partial,parts}
  touch "$folder/status" "$folder/sources.list"
  if [[ -e /etc/apt/sources.list ]]; then
    sed -n "s/^deb /$type /p" /etc/apt/sources.list >"$folder/sources.list"
  fi
  for file in /etc/apt/sources.list.d/{debian,ubuntu}.sources; do
    if [[ -e $file ]]; then
      sed "s/^Types:.*/Types: $type/" "$file" >"$folder/parts/${file##*/}"
    fi
  done
  if [[ -n ${private_apt_suites:-} ]]; then
    awk -v RS= '/\nSuites:/ { print; exit }' /etc/apt/sources.list.d/debian.sources |
      sed "s/^Suites:.*/Suites: $private_apt_suites/" >"$folder/parts/debian.sources"
  fi
  private_apt_options=(-qq -o Dir::State::lists="$folder/lists"
    -o Dir::State::status="$folder/status" -o Dir::Cache="$folder/cache"
    -o Dir::Etc::sourcelist="$folder/sources.list" -o Dir::Etc::sourceparts="$folder/parts"
    -o Debug::NoLocking=true -o APT::Sandbox::User="$(id -un)" "$@")
  private_apt update
}

private_apt() {
  apt-get "${private_apt_options[@]}" "$@"
}
