-- For wrk: asks at random for the paths in the file that follows `--`.
-- Its last line is requests a second, the 99th percentile in milliseconds, and the number of errors.
local requests = {}

function init(arguments)
  for path in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("GET", path)
  end
end

function request()
  return requests[math.random(#requests)]
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(string.format("%.0f %.1f %d", summary.requests / summary.duration * 1e6, latency:percentile(99) / 1000, failed))
end
