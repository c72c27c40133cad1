package model

import (
	"encoding/binary"

	"k8s.io/apimachinery/pkg/api/resource"
)

// This file has the parts that map keys and sort keys are made of.

// AppendInt appends a number to a map key.
func AppendInt[N int | int32 | int64](key []byte, n N) []byte {
	return binary.AppendVarint(key, int64(n))
}

// AppendText appends a list of texts to a map key, so that different lists never read the same.
func AppendText(key []byte, texts ...string) []byte {
	key = AppendInt(key, len(texts))
	for _, text := range texts {
		key = append(AppendInt(key, len(text)), text...)
	}
	return key
}

// AppendQuantity appends an amount to a map key.
func AppendQuantity(key []byte, q resource.Quantity) []byte {
	if n, whole := q.AsInt64(); whole {
		return AppendInt(append(key, 'n'), n)
	}
	return AppendText(append(key, 'q'), q.String())
}

// TrueFirst compares two conditions, for sorting what meets one before what does not.
func TrueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
