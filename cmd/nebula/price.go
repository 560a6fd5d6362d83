package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers/fake"
	"github.com/nebula-gitops/nebula/providers/local"
)

// priceFlags are the flags of `nebula price`.
type priceFlags struct {
	gpu        string
	cpu        string
	memory     string
	disk       string
	volume     string
	providers  []string
	regions    []string
	catalogDir string
	output     *outputFormat
}

func priceCommand(clock clock.PassiveClock) *cobra.Command {
	f := &priceFlags{}
	cmd := &cobra.Command{
		Use:     "price",
		Short:   "List the offers for a machine or a volume, cheapest first, with no cluster or account",
		Example: "  nebula price --gpu H100:8 --cpu 32 --memory 256Gi --region us\n  nebula price --volume 100Gi",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return f.run(cmd.OutOrStdout(), clock.Now()) },
	}

	flags := cmd.Flags()
	flags.StringVar(&f.gpu, "gpu", "", "the GPU type and count, as in H100:8; none means CPU only")
	flags.StringVar(&f.cpu, "cpu", "0", "vCPUs, as in a Pod")
	flags.StringVar(&f.memory, "memory", "0", "memory, as in a Pod")
	flags.StringVar(&f.disk, "disk", "0", "disk on top of the default, as a Pod's ephemeral-storage")
	flags.StringVar(&f.volume, "volume", "", "price a volume of this size instead of a machine, as in 100Gi")
	flags.StringSliceVar(&f.providers, "provider", nil,
		"only these providers (default every cloud, and any that --catalog has a file for)")
	flags.StringSliceVar(&f.regions, "region", nil, "geographies or regions (default anywhere)")
	flags.StringVar(&f.catalogDir, "catalog", "", "a folder of overrides named <provider>.csv, or a fleet folder that has one")
	for _, ofMachine := range []string{"gpu", "cpu", "memory", "disk"} {
		cmd.MarkFlagsMutuallyExclusive("volume", ofMachine)
	}
	f.output = outputFlag(cmd)
	return cmd
}

func (f *priceFlags) run(out io.Writer, now time.Time) error {
	shape, err := f.shape()
	if err != nil {
		return err
	}
	overrides, err := readOverrides(f.catalogDir)
	if err != nil {
		return err
	}

	names := f.providers
	if len(names) == 0 {
		names = defaultPriceProviders(overrides)
	}
	prices := catalog.New(overrides...)
	if err := checkPriceNames(prices, names, f.regions); err != nil {
		return err
	}
	if f.volume != "" {
		volumes, err := volumePrices(prices, names, f.volume, f.regions)
		if err != nil {
			return err
		}
		return f.output.print(out, volumes)
	}
	offers, err := availableOffers(prices, names, shape, f.regions)
	if err != nil {
		return err
	}
	return f.output.print(out, newPriceResult(offers, now))
}

// shape returns the machine that --gpu, --cpu, --memory and --disk describe.
func (f *priceFlags) shape() (catalog.Shape, error) {
	accelerator, err := catalog.ParseAccelerator(f.gpu)
	if err != nil {
		return catalog.Shape{}, fmt.Errorf("--gpu: %w", err)
	}

	cpu, cpuErr := parseQuantityFlag("--cpu", f.cpu, "4 or 500m", catalog.MaxCPU)
	memory, memoryErr := parseQuantityFlag("--memory", f.memory, "16Gi", catalog.MaxBytes)
	disk, diskErr := parseQuantityFlag("--disk", f.disk, "500Gi", catalog.MaxBytes)
	if err := errors.Join(cpuErr, memoryErr, diskErr); err != nil {
		return catalog.Shape{}, err
	}
	return catalog.Shape{Accelerator: accelerator, CPUMillis: cpu.MilliValue(), MemoryBytes: memory.Value(), DiskBytes: disk.Value()}, nil
}

// longExponent matches a quantity such as 1e999999999, for which the parser would work out a billion digits.
var longExponent = regexp.MustCompile(`[eE][+-]?[0-9]{3}`)

// parseQuantityFlag reads a Kubernetes quantity from zero to limit.
func parseQuantityFlag(flag, text, example string, limit int64) (resource.Quantity, error) {
	invalid := fmt.Errorf("%s: %q is negative, too large or not a quantity such as %s", flag, text, example)
	if longExponent.MatchString(text) {
		return resource.Quantity{}, invalid
	}

	quantity, err := resource.ParseQuantity(text)
	if err != nil || quantity.Sign() < 0 || quantity.CmpInt64(limit) > 0 {
		return resource.Quantity{}, invalid
	}
	return quantity, nil
}

// defaultPriceProviders leaves out the providers whose prices are made up, unless the user has priced them.
func defaultPriceProviders(overrides []catalog.File) []string {
	overridden := map[string]bool{}
	for _, file := range overrides {
		overridden[file.Provider()] = true
	}

	var names []string
	for _, name := range catalog.Providers() {
		madeUp := name == local.Name || name == fake.Name
		if !madeUp || overridden[name] {
			names = append(names, name)
		}
	}
	return names
}

// checkPriceNames refuses a provider that does not exist, and a region that none of the providers has.
func checkPriceNames(prices *catalog.Catalog, names, regions []string) error {
	for _, provider := range names {
		if err := catalog.CheckProvider(provider); err != nil {
			return fmt.Errorf("--provider: %w", err)
		}
	}
	for _, region := range regions {
		var reasons []error
		for _, provider := range names {
			reasons = append(reasons, prices.CheckRegion(provider, region))
		}
		if !slices.Contains(reasons, nil) {
			return prefixLines("--region", errors.Join(reasons...))
		}
	}
	return nil
}

// offersInKnownRegions leaves out the regions that only other providers have.
func offersInKnownRegions(prices *catalog.Catalog, provider string, shape catalog.Shape, regions []string) ([]catalog.Offer, error) {
	isUnknown := func(region string) bool { return prices.CheckRegion(provider, region) != nil }
	known := slices.DeleteFunc(slices.Clone(regions), isUnknown)
	if len(regions) > 0 && len(known) == 0 {
		return nil, prices.CheckRegion(provider, regions[0])
	}
	return prices.Offers(provider, shape, known)
}

// availableOffers returns the providers' offers, cheapest first. If there is none, the error has each provider's reason.
func availableOffers(prices *catalog.Catalog, names []string, shape catalog.Shape, regions []string) ([]catalog.Offer, error) {
	var available []catalog.Offer
	var reasons []error
	for _, provider := range sortedUnique(names) {
		offers, err := offersInKnownRegions(prices, provider, shape, regions)
		for _, offer := range offers {
			if offer.Available {
				available = append(available, offer)
			}
		}
		reason := cmp.Or(err, errors.New("every offer is marked unavailable"))
		reasons = append(reasons, fmt.Errorf("%s: %w", provider, reason))
	}
	if len(available) == 0 {
		return nil, errors.Join(reasons...)
	}

	slices.SortStableFunc(available, func(a, b catalog.Offer) int { return a.Rate.Compare(b.Rate) })
	return available, nil
}

// prefixLines names a file or a flag on every line of an error, because each line is a fault of its own.
func prefixLines(name string, err error) error {
	prefix := name + ": "
	return errors.New(prefix + strings.ReplaceAll(err.Error(), "\n", "\n"+prefix))
}
