-- For wrk: asks at random for the paths in the file that follows `--`.
-- Its last line is requests a second, the 99th percentile in milliseconds, and the numbers of requests and errors.
local requests = {}
local ticket, connections
local calls = 0

function init(arguments)
  for path in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("GET", path)
  end
  ticket, connections = os.getenv("TICKET"), tonumber(arguments[2])
end

function request()
  local text = requests[math.random(#requests)]
  calls = calls + 1
  -- wrk calls this once to check it, and then once for each connection before it reads any answer. A ticket that is
  -- absent or misplaced would be an error.
  if ticket and calls > 1 and calls <= connections + 1 then
    return "@" .. ticket .. "\n" .. text
  end
  return text
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  local rate = summary.requests / summary.duration * 1e6
  print(string.format("%.0f %.1f %d %d", rate, latency:percentile(99) / 1000, summary.requests, failed))
end
