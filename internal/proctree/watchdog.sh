# The watchdog of one command; see watchdog_unix.go. The runner writes this script
# to a shell's standard input, and after it lines that set these variables:
#
#   mark, file  a text that /proc/PID/$file has for the command's processes
#   marker      the number at which they inherit the pipe that is our descriptor 3
#   session     the session that they are in
#   first       the first process, for as long as it lives
#   group       the command's process group, if it has one of its own
#
# The input ends when the runner dies. The lock is free when this shell exits.
# shellcheck shell=sh disable=SC2154,SC2086

trap '' HUP INT QUIT TERM PIPE
printf lock-watchdog >/proc/self/comm

newline='
'

among() { case " $2 " in *" $1 "*) ;; *) return 1 ;; esac }

# look reads a process's stat, and fails if it has ended.
look() {
	read -r stat <"$1/stat" || return
	set -- ${stat##*) }
	state=$1 parent=$2 its_session=$4
	[ "$1" != Z ] || [ "${18}" -gt 1 ]
}

# has_mark tries again if the file is empty, as it is in the middle of an exec.
has_mark() {
	tries=0 text=
	while [ -z "$text" ] && [ $((tries += 1)) -le 500 ]; do
		while IFS= read -r line; do text=$text$line; done <"$1/$file" || return
		text=$text$line
	done
	case $text in *"$mark"*) ;; *) return 1 ;; esac
}

has_marker() { [ "$1/fd/$marker" -ef $$/fd/3 ]; }

# stop freezes a process, so that it can start no other unseen. The watchdog of a
# command within this one has its own work to finish.
stop() {
	if among "$1" "$stopped $awaited $$" || [ -e "$PPID/task/$1" ]; then
		return
	elif [ "${stat#*(lock-watchdog)}" != "$stat" ]; then
		awaited="$awaited $1"
	elif kill -s STOP "$1"; then
		stopped="$stopped $1"
	elif [ -e "$1" ]; then # it has not just ended
		# It is another user's, which perhaps a sudo above it can reach.
		awaited="$awaited $1" relays="$relays $parent"
	fi
}

# examine stops a process if it belongs to the command.
examine() {
	look "$1" && {
		among "$parent" "$stopped $awaited" || { [ "$its_session" = "$session" ] && { has_marker "$1" || has_mark "$1"; }; }
	} && stop "$1"
}

# survey lists in $found the marked processes and their descendants, parents first.
# It is examine for all processes at once, and fails without grep.
survey() {
	command eval 'table=$(grep -soE "\) [A-Za-z] [0-9]+ [0-9]+ [0-9]+" [0-9]*/stat)'
	[ -n "$table" ] || return
	found=$first files=$$/stat IFS=$newline
	for line in $table; do # PID/stat:) STATE PARENT GROUP SESSION
		if [ "${line##* }" = "$session" ]; then
			pid=${line%%/*}
			if has_marker "$pid"; then found="$found $pid"; else files="$files $pid/$file"; fi
		fi
	done
	unset IFS
	command eval 'marked=$(grep -lsF "$mark" $files)'
	if [ "$file" = environ ]; then # one that was in an exec is still empty, or has the mark by now
		command eval 'empty=$(grep -Ls . $files) marked="$marked $(grep -lsF "$mark" $files)"'
	fi
	for path in $marked; do found="$found ${path%/*}"; done

	IFS=$newline
	until [ "$found" = "${before-none}" ]; do
		before=$found
		for line in $table; do
			parent=${line#* ? }
			if among "${parent%% *}" "$found" && ! among "${line%%/*}" "$found"; then found="$found ${line%%/*}"; fi
		done
	done
	unset IFS
}

# stop_all freezes what the survey has found, or without grep examines every process.
stop_all() {
	survey
	for pid in $first $found; do
		# One that has become a daemon since the survey is spared.
		look "$pid" && { [ "$pid" = "$first" ] || [ "$its_session" = "$session" ] || among "$parent" "$stopped $awaited"; } && stop "$pid"
	done
	for path in $empty; do examine "${path%/*}"; done
	while [ -z "$table" ] && [ "$stopped" != "${before-none}" ]; do
		before=$stopped
		for pid in [0-9]*; do examine "$pid"; done
	done
}

# examine_range examines the new processes whose IDs are above $1 and up to $2.
examine_range() {
	pid=$1
	while [ $((pid += 1)) -le "$2" ]; do
		if [ -e "$pid" ] && ! among "$pid" "$examined"; then
			examined="$examined $pid"
			case "$newline$table" in *"$newline$pid/"*) ;; *) examine "$pid" ;; esac
		fi
	done
}

# stop_newcomers examines the processes that have started since the survey. It goes
# over all their IDs each time, since an ID is given out before its process shows.
stop_newcomers() {
	idle_rounds=0 last=
	while [ $((idle_rounds += 1)) -le 10 ]; do
		for pid in $stopped; do # a process finishes its fork before it stops
			tries=0
			while look "$pid" && [ "$state" = R ] && [ $((tries += 1)) -le 1000 ]; do :; done
		done
		before=$stopped before_last=$last
		read -r _ _ _ _ last <loadavg || return # the ID that was given out last
		if [ "$last" -ge "$since" ]; then
			examine_range $((since - 50)) "$last"
		else # the IDs have wrapped round
			examine_range $((since - 50)) $((since + 1000))
			examine_range 0 "$last"
		fi
		if [ "$stopped" != "$before" ]; then idle_rounds=0; elif [ "$last" = "$before_last" ]; then return; fi
	done
}

pause() { command eval 'sleep "$1"'; }

await() {
	for pid; do
		for time in 0 0.001 0.002 0.004 0.008; do look "$pid" && pause $time; done
		while look "$pid"; do pause 0.02; done
	done
}

# finish runs when the input ends. It kills the command, and waits until that is gone.
finish() {
	if ! { cd /proc && read -r self _ <self/stat && [ "$self" = $$ ]; }; then
		kill -s KILL -- ${group:+-$group} $first
		# Without a search, the command runs for as long as someone has the marker.
		while [ -n "$marker" ] && echo >&3; do pause 0.02; done
		return
	fi
	read -r _ _ _ _ since <loadavg
	stop_all
	stop_newcomers
	[ -z "$group" ] || kill -s KILL -- "-$group"
	while [ -n "$stopped" ]; do
		for pid in $stopped; do
			if among "$pid" "$relays"; then kill -s TERM "$pid" && kill -s CONT "$pid"; else kill -s KILL "$pid"; fi
		done
		killed=$stopped stopped=
		for pid in $killed; do among "$pid" "$relays" && awaited="$awaited $pid" || await "$pid"; done
		stop_newcomers
	done
	await $awaited
}

trap finish EXIT
