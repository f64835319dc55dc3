package wire

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
)

// decimal converts an IEEE 754 decimal of 4, 8 or 16 bytes, in its binary integer encoding.
func decimal(b []byte) float64 {
	sign := 1 - 2*float64(b[0]>>7)
	switch b[0] & 0x7c {
	case 0x78:
		return math.Inf(int(sign))
	case 0x7c:
		return math.NaN()
	}
	exponentBits := 6 + uint(len(b))/2
	bias := map[int]int64{4: 101, 8: 398, 16: 6176}[len(b)]
	coefficientBits := 8*uint(len(b)) - 1 - exponentBits
	implied := int64(0)
	if b[0]&0x60 == 0x60 { // the coefficient begins with 100, which is left out
		coefficientBits, implied = coefficientBits-2, 4
	}
	high, coefficient := new(big.Int).SetBytes(b), new(big.Int)
	high.DivMod(high, new(big.Int).Lsh(big.NewInt(1), coefficientBits), coefficient)
	coefficient.Or(coefficient, new(big.Int).Lsh(big.NewInt(implied), coefficientBits))
	exponent := high.Int64()&(1<<exponentBits-1) - bias
	f, _ := strconv.ParseFloat(fmt.Sprintf("%de%d", coefficient, exponent), 64) // infinite if it is out of range
	return sign * f
}
