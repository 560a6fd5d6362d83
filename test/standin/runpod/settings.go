package runpod

import "time"

// Settings is what a test can change at any time.
type Settings struct {
	// Account is the id of the account that the key belongs to.
	Account string
	// Prices are for one GPU, by its id.
	Prices map[string]float64
	// Limits are the rate limits that all routes share. By default no test reaches them.
	Limits []Limit
	// Now is the time for the limits' windows, and for a container's uptime.
	Now func() time.Time

	// SoldOut refuses new pods.
	SoldOut bool
	// SoldOutCenters are the ids of data centres that refuse new pods. They still take network volumes.
	SoldOutCenters []string
	// StockLags keeps the catalog from showing that anything is sold out.
	StockLags bool
	// FreeGPUs is how many GPUs one host has free, by its data centre, as the catalog sees it. The default is 8.
	FreeGPUs map[string]int
	// RestrictedGPU is the id of a GPU that the account may not rent.
	RestrictedGPU string
	// Elsewhere is a data centre that new pods get, whatever they ask for, unless they have a network volume.
	Elsewhere string
	// HostCUDA has each host's version of CUDA. A pod gets the first that it accepts.
	// An image such as cuda:13.0 does not start on a host with an older one.
	HostCUDA []string

	// Pulling keeps every pull from ending.
	Pulling bool
	// PullTime is how long a new pod's pull takes.
	PullTime time.Duration
	// FailPulls is how many of the next pods fail their pull. RunPod then stops such a pod.
	FailPulls int
	// FailPullChance is the chance, from 0 to 1, that any other new pod fails its pull.
	FailPullChance float64
	// StartsAtDelete ends a pod's pull just as its deletion arrives.
	StartsAtDelete bool
	// ShowsStarting gives a pod that pulls the status STARTING, as the OpenAPI document says. Users have seen RUNNING.
	ShowsStarting bool

	// Lagging keeps every pod and network volume out of lists.
	Lagging bool
	// PageSize is the most pods or network volumes in one page of a list.
	PageSize int
	// NoRuntime leaves out a running pod's runtime, as RunPod does when its host is slow.
	NoRuntime bool

	// BillingForbidden keeps the key from reading the bill.
	BillingForbidden bool
	// LostRecords is how many a bill leaves out, though it counts them.
	LostRecords int

	// LogAccess is what the key may do with logs.
	LogAccess LogAccess
	// StoppedLog is what remains of a stopped pod's log.
	StoppedLog StoppedLog
	// RestartWipesLog keeps the lines from before a restart out of new streams.
	RestartWipesLog bool
	// LogDelay comes before a stream's first line, and LogGap between its past lines.
	LogDelay time.Duration
	LogGap   time.Duration
	// LogsStall keeps new lines out of the streams that are open.
	LogsStall bool

	// Unmounted starts containers without their network volume.
	Unmounted bool
	// RestartKeepsDisk leaves the agent's folder to a process that is started again. RunPod's manual says that it is wiped.
	RestartKeepsDisk bool

	// Inert containers print one line, and have no process. With the agent's port, that line is a first notice.
	Inert bool
	// Programs are all that a process finds on its PATH, if there are any. Otherwise it has this host's.
	Programs []string
	// IgnoresPodUser starts a real container as its image's user, whatever RUNPOD_POD_USER says.
	IgnoresPodUser bool
	// Hurried makes a pod's sleep return at once.
	Hurried bool
	// OldRunpodctl knows only `stop pod`. Otherwise only `pod stop` works.
	OldRunpodctl bool
}

// LogAccess is what a key may do with logs. RunPod does not say whether it checks the key's scope or the pod's id first.
type LogAccess int

// The kinds of access.
const (
	LogsAllowed LogAccess = iota
	// LogsForbidden answers 403 for any id.
	LogsForbidden
	// LogsForbiddenIfFound answers 403 for a pod that exists, and 404 for any other.
	LogsForbiddenIfFound
)

// StoppedLog is what remains of a stopped pod's log, which RunPod does not document.
type StoppedLog int

// What may remain.
const (
	WholeLog StoppedLog = iota
	SystemLogOnly
	EmptyLog
	// NoLog answers 404.
	NoLog
)

func defaultSettings() Settings {
	return Settings{
		Account:  "user_1",
		Prices:   map[string]float64{"NVIDIA H100 80GB HBM3": 4.39, "NVIDIA A40": 0.59},
		Limits:   []Limit{{Name: "minute", Calls: 1_000_000, Window: time.Minute}},
		Now:      time.Now,
		HostCUDA: []string{"12.4", "13.0"},
		PageSize: 1000,
	}
}
