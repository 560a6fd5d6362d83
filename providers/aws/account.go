package aws

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/settings"
)

// The keys of the provider's Secret.
const (
	keyID         = "AWS_ACCESS_KEY_ID"
	keySecret     = "AWS_SECRET_ACCESS_KEY"
	keyToken      = "AWS_SESSION_TOKEN"
	keyHomeRegion = "AWS_REGION"
	keyRegions    = "NEBULA_AWS_REGIONS"
	keySubnets    = "NEBULA_AWS_SUBNETS"
	keyGroups     = "NEBULA_AWS_SECURITY_GROUPS"
	keyImages     = "NEBULA_AWS_AMI"
	keyProfile    = "NEBULA_AWS_INSTANCE_PROFILE"
	keyDisk       = "NEBULA_AWS_DISK_GIB"
	keyAgentCIDRs = "NEBULA_AWS_AGENT_CIDRS"
	keyBillExport = "NEBULA_AWS_BILL_EXPORT"
)

const (
	defaultHomeRegion = "us-east-1"
	defaultProfile    = "nebula-instance"
	defaultDiskGiB    = 200
)

// account is the SDK's configuration for one set of credentials and settings.
type account struct {
	id     string
	config sdk.Config
	clock  clock.Clock

	// regions are those that Nebula launches in and lists, with the SDK's home region first.
	regions        []string
	subnets        []string
	securityGroups []string
	images         []string
	profile        string
	diskGiB        int32
	download       settings.Download
	agentCallers   callers
	billExport     string

	// clients caches a *region by its name.
	clients sync.Map
}

func (p *provider) signIn(ctx context.Context, values settings.Values) (*account, error) {
	a, err := p.newAccount(values)
	if err != nil {
		return nil, err
	}

	home := defaultHomeRegion
	if len(a.regions) > 0 {
		home = a.regions[0]
	}
	a.config, err = loadConfig(ctx, values, home)
	if err != nil {
		return nil, settings.Fault("there are no AWS credentials: put %s and %s in the Secret nebula-aws, or give the manager a role (%v)",
			keyID, keySecret, err)
	}
	identity, err := sts.NewFromConfig(a.config).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return nil, classify(err)
	}
	a.id = sdk.ToString(identity.Account)

	if len(a.regions) == 0 {
		a.regions, err = a.enabledRegions(ctx)
		if err != nil {
			return nil, classify(err)
		}
	}
	a.regions = homeFirst(a.regions, a.config.Region)
	return a, nil
}

// newAccount reads and validates the settings. It makes no call to AWS.
func (p *provider) newAccount(values settings.Values) (*account, error) {
	err := values.Check(keyID, keySecret, keyToken, keyHomeRegion, keyRegions, keySubnets, keyGroups, keyImages, keyProfile, keyDisk,
		keyAgentCIDRs, keyBillExport, providers.AgentURLSetting)
	if err != nil {
		return nil, err
	}
	diskGiB, err := values.Size(keyDisk, defaultDiskGiB)
	if err != nil {
		return nil, err
	}
	regions := values.List(keyRegions)
	for _, name := range regions {
		if !regionName.MatchString(name) {
			return nil, settings.Fault("%s has %q, which is not a region such as eu-west-1", keyRegions, name)
		}
	}

	agentCallers, err := parseCallers(values.List(keyAgentCIDRs))
	if err != nil {
		return nil, err
	}

	return &account{
		clock:          p.clock,
		regions:        regions,
		subnets:        values.List(keySubnets),
		securityGroups: values.List(keyGroups),
		images:         values.List(keyImages),
		profile:        cmp.Or(values.Text(keyProfile), defaultProfile),
		diskGiB:        diskGiB,
		download:       values.AgentDownload(p.program),
		agentCallers:   agentCallers,
		billExport:     values.Text(keyBillExport),
	}, nil
}

// loadConfig configures the SDK, and fails if the SDK finds no credentials.
func loadConfig(ctx context.Context, values settings.Values, home string) (sdk.Config, error) {
	options := []func(*config.LoadOptions) error{
		config.WithRegion(values.Text(keyHomeRegion)),
		config.WithDefaultRegion(home),
		config.WithRetryer(newRetryer),
	}
	id := values.InSecret(keyID)
	secret := values.InSecret(keySecret)
	if id != "" || secret != "" {
		static := credentials.NewStaticCredentialsProvider(id, secret, values.InSecret(keyToken))
		options = append(options, config.WithCredentialsProvider(static))
	}

	loaded, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return loaded, err
	}
	_, err = loaded.Credentials.Retrieve(ctx)
	return loaded, err
}

func newRetryer() sdk.Retryer {
	return retry.NewStandard(func(options *retry.StandardOptions) {
		options.MaxBackoff = time.Second
		options.RateLimiter = ratelimit.None
	})
}

func (a *account) enabledRegions(ctx context.Context) ([]string, error) {
	reply, err := a.in(a.config.Region).ec2.DescribeRegions(ctx, &ec2.DescribeRegionsInput{})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, enabled := range reply.Regions {
		names = append(names, sdk.ToString(enabled.RegionName))
	}
	return names, nil
}

// homeFirst sorts the regions by name, with the home region first, and drops duplicates.
func homeFirst(regions []string, home string) []string {
	slices.SortFunc(regions, func(a, b string) int {
		// Trimming leaves the home region empty, which sorts before any name.
		return cmp.Compare(strings.TrimPrefix(a, home), strings.TrimPrefix(b, home))
	})
	return slices.Compact(regions)
}
